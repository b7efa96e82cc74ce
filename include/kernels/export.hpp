#pragma once

/// Marks what libkernels.so exports. Everything else in it is hidden.
#define KERNELS_API __attribute__((visibility("default")))

#pragma once

#include <kernels/version.h>

/// Marks what libkernels.so exports. Everything else in it is hidden. Types carry the mark too,
/// as a template is exported only when its arguments are.
#define KERNELS_API __attribute__((visibility("default")))

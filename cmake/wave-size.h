// HIP 6's headers need this macro, which newer versions of clang do not define.
#pragma once

#if defined(__AMDGCN_WAVEFRONT_SIZE)
#elif defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX9__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif

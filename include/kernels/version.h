/* The release that these headers belong to, for C and C++. CHANGELOG.md has the upgrade steps. */
#ifndef KERNELS_VERSION_H
#define KERNELS_VERSION_H

/* NOLINTBEGIN(modernize-macro-to-enum): they are for #if */
#define KERNELS_VERSION_MAJOR 0
#define KERNELS_VERSION_MINOR 2
#define KERNELS_VERSION_PATCH 0
/* NOLINTEND(modernize-macro-to-enum) */

/* One number to compare: 0.2.0 is 200, and 1.2.3 would be 10203. */
#define KERNELS_VERSION \
  (KERNELS_VERSION_MAJOR * 10000 + KERNELS_VERSION_MINOR * 100 + KERNELS_VERSION_PATCH)

#endif

# A toolchain file for Debian's cross compiler. scripts/cross-build sets TILEWRIGHT_SYSROOT to a folder that it
# has filled with the libraries' arm64 packages.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TILEWRIGHT_SYSROOT)

set(CMAKE_FIND_ROOT_PATH ${TILEWRIGHT_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${TILEWRIGHT_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${TILEWRIGHT_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)

set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${TILEWRIGHT_SYSROOT}/usr/include
    ${TILEWRIGHT_SYSROOT}/usr/include/aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT
    -Wl,-rpath-link=${TILEWRIGHT_SYSROOT}/usr/lib/aarch64-linux-gnu:${TILEWRIGHT_SYSROOT}/lib/aarch64-linux-gnu)
# GCC notes that it once passed some arguments differently.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

// Stands in for libOpenCL-pixel.so, which exports no OpenCL function, and hands them out once it is enabled.
#include <dlfcn.h>
#include <stddef.h>

static void* driver = NULL;

void enableOpenCL(void) { driver = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL); }

void* loadOpenCLPointer(const char* name) { return driver ? dlsym(driver, name) : NULL; }

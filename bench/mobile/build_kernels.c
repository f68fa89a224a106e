// Usage: build_kernels FILE...
// Builds each file on the first OpenCL device. Mesa prints its listings on the standard error, between the
// lines that this program marks with "@". A first line "// options: ..." holds a file's build options.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostBytes = 1 << 22, kMostKernels = 256 };

static char source[kMostBytes], text[kMostBytes];

static void describe_kernels(cl_program program, cl_device_id device) {
  cl_kernel kernels[kMostKernels];
  cl_uint count = 0;
  clCreateKernelsInProgram(program, kMostKernels, kernels, &count);
  for (cl_uint index = 0; index < count; ++index) {
    cl_ulong bytes = 0;
    clGetKernelWorkGroupInfo(kernels[index], device, CL_KERNEL_PRIVATE_MEM_SIZE, sizeof bytes, &bytes, NULL);
    (void)fprintf(stderr, "@kernel private=%lu\n", (unsigned long)bytes);
    clReleaseKernel(kernels[index]);
  }
}

static int build(const char* path, cl_context context, cl_device_id device) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) return 0;
  source[fread(source, 1, kMostBytes - 1, file)] = '\0';
  (void)fclose(file);
  (void)fprintf(stderr, "@file %s\n", path);

  const char* lines = source;
  const char* options = "-cl-std=CL1.2";
  static const char kMark[] = "// options: ";
  char* end = strchr(source, '\n');
  if (end != NULL && strncmp(source, kMark, sizeof kMark - 1) == 0) {
    *end = '\0';
    options = source + sizeof kMark - 1;
    lines = end + 1;
  }
  cl_program program = clCreateProgramWithSource(context, 1, &lines, NULL, NULL);
  if (clBuildProgram(program, 1, &device, options, NULL, NULL) == CL_SUCCESS) {
    describe_kernels(program, device);
  } else {
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
    (void)fprintf(stderr, "@failed\n%s\n", text);
  }
  clReleaseProgram(program);
  return 1;
}

int main(int argc, char** argv) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) {
    (void)fputs("there is no OpenCL device\n", stderr);
    return 2;
  }
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  for (int index = 1; index < argc; ++index) {
    if (build(argv[index], context, device)) continue;
    perror(argv[index]);
    return 2;
  }
  // The driver would wait for a GPU that is not there.
  (void)fflush(NULL);
  _Exit(0);
}

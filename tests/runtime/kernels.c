// Native kernels for packages that the tests put together by hand. A task is one element.
#include <stdint.h>

int32_t add(void* const* buffers, int32_t first, int32_t count) {
  const float* left = buffers[0];
  const float* right = buffers[1];
  float* sum = buffers[2];
  for (int32_t index = first; index < first + count; ++index) sum[index] = left[index] + right[index];
  return 0;
}

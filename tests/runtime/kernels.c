// Native kernels for packages that the tests put together by hand. A task is one element.
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

int32_t add(void* const* buffers, int32_t first, int32_t count) {
  const float* left = buffers[0];
  const float* right = buffers[1];
  float* sum = buffers[2];
  for (int32_t index = first; index < first + count; ++index) sum[index] = left[index] + right[index];
  return 0;
}

int32_t write_nothing(void* const* buffers, int32_t first, int32_t count) {
  (void)buffers, (void)first, (void)count;
  return 0;
}

int32_t crash(void* const* buffers, int32_t first, int32_t count) {
  (void)buffers, (void)first, (void)count;
  abort();
}

int32_t never_end(void* const* buffers, int32_t first, int32_t count) {
  (void)buffers, (void)first, (void)count;
  for (;;) pause();
}

// As a kernel that reboots its device would. The parent of an agent's worker is the agent. Only one task
// ends it: a later one would find the process that has adopted the worker.
int32_t end_the_agent(void* const* buffers, int32_t first, int32_t count) {
  if (first == 0) kill(getppid(), SIGKILL);
  return never_end(buffers, first, count);
}

// Runs a package through the C API alone: run_package PACKAGE INPUT OUTPUT [file|memory].
// INPUT holds the raw bytes of the model's one input, and OUTPUT gets those of its first output.
// It prints its peak memory, and exits with the tw_status of whatever failed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/c_api.h"

static void check(tw_status status) {
  if (status == TW_OK) return;
  (void)fprintf(stderr, "%s\n", tw_last_error());
  exit((int)status);
}

static void* read_all(const char* path, size_t* bytes) {
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0) exit(1);
  *bytes = ftell(file);
  void* data = malloc(*bytes);
  if (fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, *bytes, file) != *bytes || fclose(file) != 0) exit(1);
  return data;
}

// Not getrusage, whose figure includes what the parent held when it forked.
static void print_peak_memory(void) {
  FILE* status = fopen("/proc/self/status", "r");
  if (!status) return;
  for (char line[256]; fgets(line, sizeof line, status);) {
    if (strncmp(line, "VmHWM:", 6) == 0) printf("%s", line);
  }
  (void)fclose(status);
}

int main(int argc, char** argv) {
  if (argc < 4) return 1;
  tw_package* package = NULL;
  size_t bytes = 0;
  if (argc > 4 && strcmp(argv[4], "memory") == 0) {
    void* embedded = read_all(argv[1], &bytes);
    check(tw_package_from_memory(embedded, bytes, &package));
    free(embedded);
  } else {
    check(tw_package_load(argv[1], &package));
  }
  tw_tensor input, declared, output;
  check(tw_input_info(package, 0, &input));
  check(tw_output_info(package, 0, &declared));

  tw_session* session = NULL;
  const tw_session_options options = {sizeof options};
  check(tw_session_create(package, &options, &session));
  void* data = read_all(argv[2], &bytes);
  check(tw_session_bind(session, input.name, data, bytes));
  check(tw_session_run(session));
  check(tw_session_output(session, declared.name, &output));

  FILE* file = fopen(argv[3], "wb");
  if (!file || fwrite(output.data, 1, output.bytes, file) != output.bytes || fclose(file) != 0) exit(1);
  print_peak_memory();
  tw_package_free(package);
  tw_session_free(session);
  free(data);
  return 0;
}

/* Tilewright's runtime for C: load a compiled package, and run it.
 *
 * A function that can fail returns a tw_status, and then tw_last_error says why. Sessions are created, run
 * and destroyed in any order and on any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same numbers as the command line's exit statuses. */
typedef enum { TW_OK = 0, TW_BAD_INPUT = 2, TW_DEVICE_FAILURE = 3, TW_INTERNAL_ERROR = 4 } tw_status;

typedef enum {
  TW_BOOL,
  TW_INT8,
  TW_UINT8,
  TW_INT16,
  TW_UINT16,
  TW_INT32,
  TW_UINT32,
  TW_INT64,
  TW_UINT64,
  TW_FLOAT16,
  TW_FLOAT32,
  TW_FLOAT64
} tw_dtype;

typedef struct tw_package tw_package;
typedef struct tw_session tw_session;

/* Its pointers belong to the package or session that filled it in. */
typedef struct {
  const char* name;
  tw_dtype dtype;
  size_t rank;
  /* In a package, an extent that depends on the data is -1, and `bytes` is then 0. */
  const int64_t* shape;
  size_t bytes;
  /* Dense and row-major; null in a package. */
  const void* data;
} tw_tensor;

/* Zero is the default of every field but `size`: write `tw_session_options options = {sizeof options};`. */
typedef struct {
  /* Lets later releases add fields. */
  size_t size;
  int threads;
  /* An OpenCL device by index or by a part of its name. */
  const char* device;
  /* Where built OpenCL programs are kept; "" for nowhere. On Android, give the app's cache folder. */
  const char* cache_folder;
  /* Launches that would take longer are split, so that the screen stays alive. */
  double max_kernel_ms;
  int max_launches_in_flight;
  /* The caller's cl_context, in-order cl_command_queue, or both. */
  void* opencl_context;
  void* opencl_queue;
} tw_session_options;

/* The message of this thread's last failure, valid until its next. */
const char* tw_last_error(void);

tw_status tw_package_load(const char* path, tw_package** package);
/* `data` may be freed afterwards. */
tw_status tw_package_from_memory(const void* data, size_t bytes, tw_package** package);
/* Its sessions live on. Freeing it frees the host's copy of weights that they keep on a GPU. */
void tw_package_free(tw_package* package);

size_t tw_input_count(const tw_package* package);
size_t tw_output_count(const tw_package* package);
tw_status tw_input_info(const tw_package* package, size_t index, tw_tensor* info);
tw_status tw_output_info(const tw_package* package, size_t index, tw_tensor* info);

/* `options` may be null. */
tw_status tw_session_create(const tw_package* package, const tw_session_options* options,
                            tw_session** session);
void tw_session_free(tw_session* session);

/* From now on each run reads this input from, or writes this output to, the caller's memory. On the CPU,
 * memory that starts on a multiple of 64 bytes is used with no copy. */
tw_status tw_session_bind(tw_session* session, const char* name, void* data, size_t bytes);
/* The same for a cl_mem buffer of the session's context. */
tw_status tw_session_bind_opencl(tw_session* session, const char* name, void* memory);
tw_status tw_session_unbind(tw_session* session, const char* name);
/* The session's cl_context, or null. */
void* tw_session_opencl_context(const tw_session* session);

/* Every input must be bound. Returns when the device has finished. */
tw_status tw_session_run(tw_session* session);
/* An output of the last run, valid until the next. An output whose size depends on the data is read this way.
 */
tw_status tw_session_output(tw_session* session, const char* name, tw_tensor* output);

#ifdef __cplusplus
}
#endif

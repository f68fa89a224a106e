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
  /* In a package, an extent that has a range or depends on the data is -1, and `bytes` is then 0. */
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
  /* Where built OpenCL programs and the verdicts of self-tests are kept; "" for nowhere. On Android, give the
   * app's cache folder. */
  const char* cache_folder;
  /* Launches that would take longer are split, so that the screen stays alive. */
  double max_kernel_ms;
  int max_launches_in_flight;
  /* The caller's cl_context, in-order cl_command_queue, or both. */
  void* opencl_context;
  void* opencl_queue;
  /* For the random operators. */
  uint64_t seed;
  /* The only variant to try. Null for the best that this device can run. */
  const char* variant;
} tw_session_options;

/* The message of this thread's last failure, valid until its next. */
const char* tw_last_error(void);

/* Maps the file, which must not be written to while the package or a session of it lives. */
tw_status tw_package_load(const char* path, tw_package** package);
/* `data` may be freed afterwards. */
tw_status tw_package_from_memory(const void* data, size_t bytes, tw_package** package);
/* Its sessions live on. Freeing it frees the host's copy of weights that they keep on a GPU. */
void tw_package_free(tw_package* package);

/* A package that was compiled without `--for` has no variants. */
size_t tw_variant_count(const tw_package* package);
tw_status tw_variant_name(const tw_package* package, size_t index, const char** name);

/* Entry points share weights and state. The first is the default, and may have the name "". */
size_t tw_entry_count(const tw_package* package);
tw_status tw_entry_name(const tw_package* package, size_t index, const char** name);
/* The entry point that the functions below describe. */
tw_status tw_package_use_entry(tw_package* package, const char* entry);
size_t tw_input_count(const tw_package* package);
size_t tw_output_count(const tw_package* package);
tw_status tw_input_info(const tw_package* package, size_t index, tw_tensor* info);
tw_status tw_output_info(const tw_package* package, size_t index, tw_tensor* info);

/* Both ends of each axis, into arrays of the tensor's rank. An extent with no bound has 0 and -1. */
tw_status tw_input_range(const tw_package* package, size_t index, int64_t* least, int64_t* most);
tw_status tw_output_range(const tw_package* package, size_t index, int64_t* least, int64_t* most);

/* `options` may be null. */
tw_status tw_session_create(const tw_package* package, const tw_session_options* options,
                            tw_session** session);
void tw_session_free(tw_session* session);

/* The variant that the session runs, and why. Both are "" without variants or a self-test. */
const char* tw_session_variant(const tw_session* session);
const char* tw_session_variant_reason(const tw_session* session);
/* The variants that it passed over, and why. All these texts live as long as the session. */
size_t tw_session_passed_over_count(const tw_session* session);
tw_status tw_session_passed_over(const tw_session* session, size_t index, const char** variant,
                                 const char** reason);

/* The entry point that is bound and run from now on. Each keeps its own bindings. */
tw_status tw_session_use_entry(tw_session* session, const char* entry);
/* Returns the states, and the random numbers, to their start. */
tw_status tw_session_reset(tw_session* session);

/* From now on each run reads this input from, or writes this output to, the caller's memory. On the CPU,
 * memory that starts on a multiple of 64 bytes is used with no copy. */
tw_status tw_session_bind(tw_session* session, const char* name, void* data, size_t bytes);
/* The same for a cl_mem buffer of the session's context. */
tw_status tw_session_bind_opencl(tw_session* session, const char* name, void* memory);
/* Says what a bound input holds, if it has a range. */
tw_status tw_session_set_shape(tw_session* session, const char* name, const int64_t* shape, size_t rank);
tw_status tw_session_unbind(tw_session* session, const char* name);
/* The session's cl_context, or null. */
void* tw_session_opencl_context(const tw_session* session);

/* Every input must be bound. Returns when the device has finished. */
tw_status tw_session_run(tw_session* session);
/* An output of the last run, valid until the next. An output whose size depends on the data is read this way.
 */
tw_status tw_session_output(tw_session* session, const char* name, tw_tensor* output);

/* A delegate for LiteRT, which runs a TFLite model through the package that was compiled from it. If the
 * package is another model's or cannot run here, it logs why and leaves the model to LiteRT. `options` may be
 * null. The result is null only for bad arguments. Free it after its interpreters. */
struct TfLiteDelegate* tw_delegate_create(const char* package_path, const tw_session_options* options);
void tw_delegate_free(struct TfLiteDelegate* delegate);
/* Returns 1 if it runs the model of the last interpreter that got it, and else 0. `reason` may be null. Its
 * text is valid until this thread's next call of this function. */
int tw_delegate_is_used(struct TfLiteDelegate* delegate, const char** reason);

#ifdef __cplusplus
}
#endif

// The Node-API boundary. It keeps no state, so any number of threads may load it.
#define NAPI_VERSION 8
#include <node_api.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "call.h"
#include "names.h"

typedef struct {
  const char *name;
  Runner *run;
} KernelSet;

// The sets that this CPU can run, best first.
static size_t usable_sets(KernelSet sets[2]) {
  size_t count = 0;
#if defined(__x86_64__)
  bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi");
  if (has_avx2 && __builtin_cpu_supports("avx512f")) sets[count++] = (KernelSet){"avx512", run_avx512};
  if (has_avx2) sets[count++] = (KernelSet){"avx2", run_avx2};
#else
  sets[count++] = (KernelSet){"neon", run_neon};
#endif
  return count;
}

static bool read_buffer(napi_env env, napi_value value, Buffer *buffer, napi_value *memory) {
  napi_typedarray_type type;
  if (napi_get_typedarray_info(env, value, &type, &buffer->length, &buffer->data, memory, NULL) != napi_ok) return false;
  buffer->type = type == napi_float32_array ? FLOATS : type == napi_int32_array ? INTS : BYTES;
  return buffer->type != BYTES || type == napi_uint8_array;
}

static bool overlap(Buffer a, Buffer b) {
  uintptr_t a_start = (uintptr_t)a.data, a_end = a_start + a.length * (a.type == BYTES ? 1 : 4);
  uintptr_t b_start = (uintptr_t)b.data, b_end = b_start + b.length * (b.type == BYTES ? 1 : 4);
  return a_start < b_end && b_start < a_end;
}

// Tables are checked before they are used, so neither a kernel nor another thread may be able to change the code.
static bool read_call(napi_env env, const napi_value *values, Buffer *buffers, size_t count, Call *call) {
  Buffer code;
  napi_value memory;
  bool is_private = false;
  if (count == 0 || !read_buffer(env, values[0], &code, &memory) || code.type != INTS) return false;
  if (napi_is_arraybuffer(env, memory, &is_private) != napi_ok || !is_private) return false;
  for (size_t i = 1; i < count; i++) {
    if (!read_buffer(env, values[i], &buffers[i], NULL) || overlap(code, buffers[i])) return false;
  }
  *call = (Call){.code = code.data, .words = code.length, .buffers = buffers + 1, .buffer_count = count - 1};
  return true;
}

// run(code, ...buffers). Arguments, unlike the elements of an array, can be read without running any JavaScript.
static napi_value run(napi_env env, napi_callback_info info) {
  enum { FEW = 8 };
  napi_value few_values[FEW], *values = few_values, result = NULL;
  Buffer few_buffers[FEW], *buffers = few_buffers;
  size_t count = FEW;
  void *runner;
  if (napi_get_cb_info(env, info, &count, values, NULL, &runner) != napi_ok) return NULL;
  bool is_many = count > FEW;
  if (is_many) {
    values = calloc(count, sizeof *values);
    buffers = calloc(count, sizeof *buffers);
    if (values) napi_get_cb_info(env, info, &count, values, NULL, NULL);
  }
  Call call;
  if (!values || !buffers) {
    napi_throw_error(env, NULL, "Out of memory");
  } else if (!read_call(env, values, buffers, count, &call)) {
    napi_throw_type_error(env, NULL, "Internal error: expected private code and typed arrays");
  } else {
    ((Runner *)runner)(&call);
    if (call.refused) napi_throw_range_error(env, NULL, "Internal error: expected a kernel to stay inside its arrays");
    else napi_create_double(env, call.result, &result);
  }
  if (is_many) free(values), free(buffers);
  return result;
}

// alignmentGap(bytes): how many to skip to reach a 64-byte boundary.
static napi_value alignment_gap(napi_env env, napi_callback_info info) {
  napi_value value, result = NULL;
  size_t count = 1;
  Buffer buffer;
  if (napi_get_cb_info(env, info, &count, &value, NULL, NULL) == napi_ok && read_buffer(env, value, &buffer, NULL)) {
    napi_create_uint32(env, -(uintptr_t)buffer.data % 64, &result);
  } else {
    napi_throw_type_error(env, NULL, "Internal error: expected a typed array");
  }
  return result;
}

// preferHugePages(bytes): advice for the whole 2 MiB pages inside the array, which changes none of its contents.
static napi_value prefer_huge_pages(napi_env env, napi_callback_info info) {
#ifdef MADV_HUGEPAGE
  napi_value value;
  size_t count = 1;
  Buffer buffer;
  if (napi_get_cb_info(env, info, &count, &value, NULL, NULL) != napi_ok || !read_buffer(env, value, &buffer, NULL)) return NULL;
  const uintptr_t page = 2 << 20, start = ((uintptr_t)buffer.data + page - 1) / page * page;
  const uintptr_t end = ((uintptr_t)buffer.data + buffer.length) / page * page;
  if (start < end) madvise((void *)start, end - start, MADV_HUGEPAGE);
#endif
  (void)env, (void)info;
  return NULL;
}

static void export_function(napi_env env, napi_value object, const char *name, napi_callback callback, void *data) {
  napi_value function;
  if (napi_create_function(env, name, NAPI_AUTO_LENGTH, callback, data, &function) != napi_ok) return;
  napi_set_named_property(env, object, name, function);
}

NAPI_MODULE_INIT() {
#define NAME(name) #name,
  static const char *const names[] = {EACH_KERNEL(NAME)};
  napi_value numbers, number, runners;
  if (napi_create_object(env, &numbers) != napi_ok || napi_create_object(env, &runners) != napi_ok) return NULL;
  for (uint32_t i = 0; i < sizeof names / sizeof *names; i++) {
    if (napi_create_uint32(env, i, &number) == napi_ok) napi_set_named_property(env, numbers, names[i], number);
  }
  KernelSet sets[2];
  size_t count = usable_sets(sets);
  for (size_t i = 0; i < count; i++) export_function(env, runners, sets[i].name, run, (void *)sets[i].run);
  napi_set_named_property(env, exports, "numbers", numbers);
  napi_set_named_property(env, exports, "runners", runners);
  export_function(env, exports, "alignmentGap", alignment_gap, NULL);
  export_function(env, exports, "preferHugePages", prefer_huge_pages, NULL);
  return exports;
}

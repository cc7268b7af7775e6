// Tells ThreadSanitizer what it cannot see in an uninstrumented gRPC: starting an operation
// happens before its tag comes out of a completion queue. No report about Kiln's own code
// is suppressed.
#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <sanitizer/tsan_interface.h>

namespace {

// The library's own definition of a function that this file replaces.
template <typename Function>
Function* Original(const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer looks for these names.
extern "C" const char* __tsan_default_options() { return "halt_on_error=1 atexit_sleep_ms=0"; }

// The sanitizer sees the calls that gRPC and its libraries make to libc, but not the locks
// between them. CMakeLists.txt lists those libraries.
extern "C" const char* __tsan_default_suppressions() { return KILN_TSAN_SUPPRESSIONS; }
// NOLINTEND(bugprone-reserved-identifier)

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag,
                                      void* reserved) {
  static auto* const kOriginal = Original<decltype(grpc_call_start_batch)>(__func__);
  __tsan_release(tag);
  return kOriginal(call, ops, count, tag, reserved);
}

grpc_call_error grpc_server_request_registered_call(grpc_server* server, void* method,
                                                    grpc_call** call, gpr_timespec* deadline,
                                                    grpc_metadata_array* metadata,
                                                    grpc_byte_buffer** payload,
                                                    grpc_completion_queue* for_call,
                                                    grpc_completion_queue* for_tag, void* tag) {
  static auto* const kOriginal = Original<decltype(grpc_server_request_registered_call)>(__func__);
  __tsan_release(tag);
  return kOriginal(server, method, call, deadline, metadata, payload, for_call, for_tag, tag);
}

void grpc::Alarm::SetInternal(CompletionQueue* queue, gpr_timespec deadline, void* tag) {
  static auto* const kOriginal = Original<void(Alarm*, CompletionQueue*, gpr_timespec, void*)>(
      "_ZN4grpc5Alarm11SetInternalEPNS_15CompletionQueueE12gpr_timespecPv");
  __tsan_release(alarm_);
  kOriginal(this, queue, deadline, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline,
                                      void* reserved) {
  static auto* const kOriginal = Original<decltype(grpc_completion_queue_next)>(__func__);
  const grpc_event event = kOriginal(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

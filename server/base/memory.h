// Controls how the process returns memory to the system. Sanitizer builds do not link mimalloc, so
// there the allocator is left alone.
#ifndef KILN_SERVER_BASE_MEMORY_H_
#define KILN_SERVER_BASE_MEMORY_H_

namespace kiln {

// Makes the allocator keep freed pages for a while. By default it returns them, and each compile
// would fault them in again.
void KeepFreedMemory();

// Returns the calling thread's freed pages to the system, and unmaps the program's code and
// constants, which are faulted back in from the page cache when they are used.
void TrimMemory();

}  // namespace kiln

#endif  // KILN_SERVER_BASE_MEMORY_H_

// How a process holds on to memory. Built for a sanitizer, it has no mimalloc to tell.
#ifndef KILN_SERVER_BASE_MEMORY_H_
#define KILN_SERVER_BASE_MEMORY_H_

namespace kiln {

// Keeps freed pages for a while. By default each compile would fault them in again.
void KeepFreedMemory();

// Gives back the calling thread's freed pages, and unmaps the program's own code and
// constants, which come back from the page cache as they are used.
void TrimMemory();

}  // namespace kiln

#endif  // KILN_SERVER_BASE_MEMORY_H_

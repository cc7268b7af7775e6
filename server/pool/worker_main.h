#ifndef KILN_SERVER_POOL_WORKER_MAIN_H_
#define KILN_SERVER_POOL_WORKER_MAIN_H_

namespace kiln {

// The whole life of a process started with `kWorkerFlag`. Gives its exit status.
int WorkerMain();

}  // namespace kiln

#endif  // KILN_SERVER_POOL_WORKER_MAIN_H_

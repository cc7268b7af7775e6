#ifndef KILN_SERVER_POOL_WORKER_MAIN_H_
#define KILN_SERVER_POOL_WORKER_MAIN_H_

namespace kiln {

// The main function of a process that was started with `kWorkerFlag`. Returns its exit status.
int WorkerMain();

}  // namespace kiln

#endif  // KILN_SERVER_POOL_WORKER_MAIN_H_

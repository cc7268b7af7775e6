// gRPC channels and credentials, set up for Kiln.
#ifndef KILN_CLIENT_CHANNEL_H_
#define KILN_CLIENT_CHANNEL_H_

#include <grpcpp/channel.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/address.h"
#include "client/client.h"
#include "common/descriptor.h"

namespace kiln {

// Creates a channel on a connected socket. The channel never reconnects, so it avoids the startup
// cost of gRPC's resolver, load balancer and proxy lookup.
std::shared_ptr<grpc::Channel> ChannelOnSocket(Descriptor socket);

// These two read the files in `options`, and fail with INVALID_ARGUMENT.
absl::StatusOr<std::shared_ptr<grpc::Channel>> ChannelToHost(const Address& address,
                                                             const ClientOptions& options);
absl::StatusOr<std::string> ReadToken(const ClientOptions& options);

}  // namespace kiln

#endif  // KILN_CLIENT_CHANNEL_H_

// The worker program's loop: it reads a request, and calls the handler of its type.
#pragma once

#include <map>

#include "worker/connection.hpp"

namespace ulpfuzz {

class RequestHandlers {
 public:
  // `handle(connection, request)` returns the reply, unless it sends its own or there is none.
  template <class Request, class Handle>
  void add(const Handle& handle) {
    by_name_[std::string(kMessageName<Request>)] = [handle](Connection& connection, const Message& message) {
      if constexpr (std::is_void_v<std::invoke_result_t<Handle, Connection&, const Request&>>) {
        handle(connection, message.as<Request>());
      } else {
        connection.channel.send<typename Request::Reply>(handle(connection, message.as<Request>()));
      }
    };
  }

  // Throws EnvironmentError for a request that has no handler.
  void dispatch(Connection& connection, const Message& message) const;

 private:
  std::map<std::string, std::function<void(Connection&, const Message&)>> by_name_;
};

// Adds the handlers for the requests in requests.hpp.
void add_check_handlers(RequestHandlers& handlers);

// Serves the supervisor that `arguments` name until it ends, and returns the exit status.
int serve(const std::vector<std::string>& arguments, const RequestHandlers& handlers) noexcept;

}  // namespace ulpfuzz

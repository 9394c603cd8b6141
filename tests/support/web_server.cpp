#include "tests/support/web_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "engine/core/error.h"

namespace tally::test {

WebServer::WebServer(std::map<std::string, File> files, bool has_ranges)
    : files_(std::move(files)),
      has_ranges_(has_ranges),
      socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* general = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  require(bind(socket_, general, length) == 0 && listen(socket_, 1) == 0 &&
              getsockname(socket_, general, &length) == 0,
          "cannot listen on the loopback interface");
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int client = 0; (client = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0; close(client)) {
      std::string request;
      for (char letter = 0; !request.ends_with("\r\n\r\n") && read(client, &letter, 1) == 1;)
        request += letter;
      const std::string reply = answer(request);
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  });
}

WebServer::~WebServer() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::vector<std::string> WebServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

std::string WebServer::answer(const std::string& request) {
  constexpr std::string_view kRange = "Range: bytes=";
  const size_t start = request.find('/') + 1, range = request.find(kRange);
  const std::string name = request.substr(start, request.find(' ', start) - start);
  const size_t asked = range == std::string::npos ? 0 : std::stoul(request.substr(range + kRange.size()));
  const std::scoped_lock lock(mutex_);
  requests_.push_back(asked > 0 ? fmt::format("{} from {}", name, asked) : name);
  if (!files_.contains(name)) return "HTTP/1.0 404 Not Found\r\n\r\n";

  File& file = files_[name];
  const size_t first = has_ranges_ ? asked : 0, size = file.bytes.size();
  const std::string status =
      first > 0 ? fmt::format("206 Partial Content\r\nContent-Range: bytes {}-{}/{}", first, size - 1, size)
                : "200 OK";
  return fmt::format("HTTP/1.0 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n{}", status, file.type,
                     size - first,
                     file.bytes.substr(first, std::exchange(file.cut_after, std::nullopt).value_or(size)));
}

}  // namespace tally::test

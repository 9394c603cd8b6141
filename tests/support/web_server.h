#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace tally::test {

/// Serves files over HTTP on a free port of the loopback interface, while it lives.
class WebServer {
 public:
  struct File {
    std::string bytes;
    /// The connection is dropped after this many, once.
    std::optional<size_t> cut_after;
    std::string type = "application/octet-stream";
  };

  explicit WebServer(std::map<std::string, File> files, bool has_ranges = true);
  WebServer(const WebServer&) = delete;
  WebServer& operator=(const WebServer&) = delete;
  ~WebServer();

  const std::string& url() const { return url_; }
  /// Since the last call, each as "NAME" or "NAME from BYTE".
  std::vector<std::string> take_requests();

 private:
  std::string answer(const std::string& request);

  std::map<std::string, File> files_;
  bool has_ranges_;
  int socket_;
  std::string url_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace tally::test

#include <map>

#include "base/file.h"
#include "bench/models/resnet.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): any is a bug.
  const std::map<std::string, hone::ResNet> nets = {{"18", {false, false}},
                                                    {"18-v2", {false, true}},
                                                    {"50", {true, false}},
                                                    {"50-v2", {true, true}}};
  if (argc != 3 || !nets.contains(argv[1])) {
    fmt::print(stderr, "usage: make-resnet 18|50|18-v2|50-v2 OUTPUT.onnx\n");
    return 2;
  }
  const hone::Status status = hone::ReplaceFile(argv[2], hone::WriteResNet(nets.at(argv[1])));
  if (!status.ok()) fmt::print(stderr, "make-resnet: {}\n", hone::Message(status));
  return status.ok() ? 0 : 1;
}

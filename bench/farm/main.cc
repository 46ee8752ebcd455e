#include <absl/strings/numbers.h>

#include <map>

#include "bench/farm/harness.h"

int main(int argc, char** argv) {
  const std::map<std::string, bool (*)(int)> measures = {{"kills", hone::MeasureKills},
                                                         {"load", hone::MeasureLoad},
                                                         {"queries", hone::MeasureQueries},
                                                         {"growth", hone::MeasureGrowth}};
  try {
    if (argc == 4 && std::string(argv[1]) == "journal") hone::WorkAndJournal(argv[2], argv[3]);
    int count = 0;
    if (argc == 3 && measures.contains(argv[1]) && absl::SimpleAtoi(argv[2], &count) && count > 0) {
      return measures.at(argv[1])(count) ? 0 : 1;
    }
    std::fputs("usage: farm-bench kills N | load WORKERS | queries TRIALS | growth TRIALS\n",
               stderr);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "farm-bench: %s\n", error.what());
    return 1;
  }
}

hone_library(base PUBLIC absl::status absl::statusor absl::strings fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto protobuf::libprotobuf)

#pragma once

namespace simulated {

// A CUresult. Inside the driver, all but kSuccess are thrown.
enum Result {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
};

inline void Require(bool condition, Result otherwise) {
  if (!condition) throw otherwise;
}

}  // namespace simulated

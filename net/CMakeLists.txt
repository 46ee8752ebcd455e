hone_library(net PUBLIC hone_base hone_rpc PRIVATE OpenSSL::SSL)

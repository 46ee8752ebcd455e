hone_library(tuner PUBLIC hone_compiler PRIVATE PkgConfig::xgboost)

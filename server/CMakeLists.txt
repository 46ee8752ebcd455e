hone_library(server PUBLIC hone_tuner hone_db hone_rpc)

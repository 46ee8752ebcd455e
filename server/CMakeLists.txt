hone_library(server PUBLIC hone_tuner hone_db hone_net PRIVATE ${GRPC_REFLECTION_LIBRARY})

hone_library(db PUBLIC hone_base hone_proto PRIVATE SQLite::SQLite3)

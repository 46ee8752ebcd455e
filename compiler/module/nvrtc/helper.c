/* Compiles CUDA source with NVRTC, one request after another, in a process that hone can end.
 *
 * Each message is two int64_t, a code and a length, and then that many bytes. The first reply has
 * NVRTC's version as its code, or 0 and the reason why there is none. A request has the count of
 * its options as its code, and holds them and then the source, each ended by a NUL. Its reply has
 * NVRTC's result as its code, and the cubin or the log. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* library;

static void reply(int64_t code, const char* data, size_t bytes) {
  const int64_t header[] = {code, (int64_t)bytes};
  fwrite(header, sizeof header, 1, stdout);
  fwrite(data, 1, bytes, stdout);
  if (fflush(stdout) != 0) exit(1);
}

static void* must(void* result) {
  if (!result) exit(1);
  return result;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define NVRTC(name, ...) ((int (*)(__VA_ARGS__))must(dlsym(library, "nvrtc" #name)))

static void find_library(void) {
  static const char* const kFolders[] = {"", "/usr/local/cuda/lib64/"};
  static const char* const kSuffixes[] = {"", ".13", ".12", ".11.2"};
  const char* chosen = getenv("HONE_NVRTC");
  if (chosen && *chosen) {
    library = dlopen(chosen, RTLD_NOW);
    return;
  }
  for (size_t folder = 0; folder < sizeof kFolders / sizeof *kFolders; ++folder) {
    for (size_t suffix = 0; suffix < sizeof kSuffixes / sizeof *kSuffixes && !library; ++suffix) {
      char path[64];
      snprintf(path, sizeof path, "%slibnvrtc.so%s", kFolders[folder], kSuffixes[suffix]);
      library = dlopen(path, RTLD_NOW);
    }
  }
}

/* NVRTC asks the loader for these by name, which fails if its own folder is not on the path. */
static void load_builtins(int major, int minor) {
  Dl_info own;
  const char* slash =
      dladdr(dlsym(library, "nvrtcVersion"), &own) ? strrchr(own.dli_fname, '/') : NULL;
  char* path = NULL;
  if (slash && asprintf(&path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - own.dli_fname),
                        own.dli_fname, major, minor) > 0) {
    dlopen(path, RTLD_NOW);
    free(path);
  }
}

static void compile(int count, const char* text) {
  const char** options = (const char**)must(calloc(count + 1, sizeof *options));
  for (int index = 0; index < count; ++index, text += strlen(text) + 1) options[index] = text;
  void* program = NULL;
  if (NVRTC(CreateProgram, void**, const char*, const char*, int, void*, void*)(
          &program, text, "kernel.cu", 0, NULL, NULL) != 0)
    exit(1);
  const int result = NVRTC(CompileProgram, void*, int, const char**)(program, count, options);
  size_t bytes = 0;
  (result == 0 ? NVRTC(GetCUBINSize, void*, size_t*) : NVRTC(GetProgramLogSize, void*, size_t*))(
      program, &bytes);
  char* data = must(calloc(1, bytes + 1));
  (result == 0 ? NVRTC(GetCUBIN, void*, char*) : NVRTC(GetProgramLog, void*, char*))(program, data);
  reply(result, data, result == 0 ? bytes : strlen(data));
  NVRTC(DestroyProgram, void**)(&program);
  free(data);
  free((void*)options);
}

int main(void) {
  find_library();
  if (!library || !dlsym(library, "nvrtcGetCUBIN")) {
    const char* reason = getenv("HONE_NVRTC") ? dlerror() : "libnvrtc.so is not found";
    reply(0, reason ? reason : "", reason ? strlen(reason) : 0);
    return 1;
  }
  int major = 0;
  int minor = 0;
  NVRTC(Version, int*, int*)(&major, &minor);
  load_builtins(major, minor);
  reply(1000 * major + 10 * minor, "", 0);
  for (int64_t header[2]; fread(header, sizeof header, 1, stdin) == 1;) {
    char* text = must(malloc(header[1]));
    if (fread(text, header[1], 1, stdin) == 1) compile((int)header[0], text);
    free(text);
  }
  return 0;
}

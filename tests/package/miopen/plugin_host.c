/* Runs the client as a plugin whose libraries nobody else sees, twice with an unload between. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  for (int turn = 0; turn < 2; ++turn) {
    void* plugin = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    int (*run_client)(void) = NULL;
    if (plugin != NULL) *(void**)&run_client = dlsym(plugin, "run_client");
    if (run_client == NULL || dlsym(RTLD_DEFAULT, "miopenSetStream") != NULL) {
      fputs("the plugin did not load, or its libraries are visible\n", stderr);
      return 2;
    }
    if (run_client() != 0 || dlclose(plugin) != 0) return 1;
  }
  return 0;
}

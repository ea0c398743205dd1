/* The static program that the engine carries: outside the box it launches bubblewrap, and inside it
 * is the init. */
#include "box/init/init.h"
#include "box/init/launch.h"

#include <string.h>

int main(int argc, char **argv) {
    return argc == 2 && strcmp(argv[1], LAUNCH_ARGUMENT) == 0 ? launch_main() : init_main(argv + 1);
}

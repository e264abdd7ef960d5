/* An empty library that is linked under the driver's other name, libcuda.so. It passes each look-up on to
 * libcuda.so.1, so it must be loaded after the stand-in. setup.py has the linker's flags. */
void pytest_compiletime_alias(void) {}

# shellcheck shell=bash
# The wheel is built and installed, and the tests meet it rather than the sources.
install_for host
install_python_tools
install_torch nanobind==3.1.0 scikit-build-core==1.2.1 timm==1.0.32 torchvision==0.29.2
run_python -c 'import sysconfig, os, sys
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' || install python3-dev

# Other clones share the environment, so the package gets a folder of its own.
rm -rf build/site-packages
# Python would name another compiler than CMake does, and then ccache has none of the objects.
CXX=${CXX:-c++} run_python -m pip install --quiet --disable-pip-version-check \
  --no-build-isolation --target build/site-packages . \
  -C build-dir=build/python -C cmake.define.KERNELS_PLATFORM=host -C cmake.define.KERNELS_WERROR=ON \
  -C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
run_clang_tidy --build build/python python/native.cpp
run_mypy python/libkernels benchmarks/*.py
PYTHONPATH=$PWD/build/site-packages run_pytest tests/python

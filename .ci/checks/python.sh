# shellcheck shell=bash
# The wheel is built and installed, and the tests meet it rather than the sources.
install_for host
install_python_tools
install_torch onnx==1.24.0 onnxscript==0.7.2 scikit-build-core==1.2.1 timm==1.0.32 \
  torchvision==0.29.2 transformers==5.27.1

pip=(run_python -m pip --quiet --disable-pip-version-check)
rm -rf build/wheel build/site-packages
# Python would name another compiler than CMake does, and then ccache has none of the objects.
CXX=${CXX:-c++} "${pip[@]}" wheel --no-build-isolation --wheel-dir build/wheel . \
  -C build-dir=build/python -C cmake.define.KERNELS_PLATFORM=host -C cmake.define.KERNELS_WERROR=ON \
  -C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
# Other clones share the environment, so the package gets a folder of its own.
"${pip[@]}" install --target build/site-packages build/wheel/*.whl

{
  run_clang_tidy --build build/python UnifiedSource_operators
  run_mypy python/libkernels benchmarks/*.py
} &
linters=$!
PYTHONPATH=$PWD/build/site-packages run_pytest tests/python
wait "$linters"

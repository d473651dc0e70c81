# A GitHub Actions workflow that needs no board and no GPU. It shows a library's smoke test failing
# on the simulated Jetson Nano, and passing there with the shim.
#
# Copy it to .github/workflows/, and set the repository variable PINSHIM_REPOSITORY to the
# OWNER/NAME of pinshim's source. Then put your own test in the place of smoke_test.py. The
# simulator serves the driver API's memory, copies, streams and graphs. It answers the CUDA runtime
# and your own kernels with error 999, which no board gives for a registration.
name: Simulated Jetson

on: [push, pull_request]

permissions:
  contents: read

jobs:
  nano:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    env:
      SMOKE_TEST: pinshim/examples/smoke_test.py
    steps:
      - uses: actions/checkout@v4

      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.PINSHIM_REPOSITORY }}
          path: pinshim

      - name: Install pinshim, and what the test needs
        run: |
          tools=$RUNNER_TEMP/tools
          python3 -m venv "$tools"
          "$tools/bin/pip" install meson ninja pytest 'cuda-bindings==13.*'
          PATH=$tools/bin:$PATH
          meson setup "$RUNNER_TEMP/build" pinshim --prefix "$tools" --libdir lib -Dtests=false
          meson install -C "$RUNNER_TEMP/build"
          echo "$tools/bin" >>"$GITHUB_PATH"

      - name: Without the shim, the Nano refuses
        run: |
          status=0
          pinshim run --simulate --board nano --no-shim -- pytest "$SMOKE_TEST" >refused.txt || status=$?
          cat refused.txt
          test "$status" -eq 1
          grep -q 'cuMemHostRegister gave CUDA_ERROR_NOT_SUPPORTED' refused.txt

      - name: With the shim, the test passes
        run: |
          pinshim run --simulate --board nano -- pytest "$SMOKE_TEST" --junitxml nano.xml

      - name: Keep the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: nano
          path: nano.xml

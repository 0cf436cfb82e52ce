name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --init --security-opt seccomp=unconfined # The sanitizers turn address randomization off.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

version: "2"
run:
  build-tags: [live]
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]

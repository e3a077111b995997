- id: nnspec-check
  name: nnspec check
  description: Shows every mistake in a spec. It uses the nnspec on your PATH, so it installs no torch of its own.
  entry: nnspec check
  language: system
  files: ^specs/.*\.ya?ml$

"""What the tutorials share: options and pictures, tokens, a training loop, file readers and practice sets."""

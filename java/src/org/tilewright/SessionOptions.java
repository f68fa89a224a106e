package org.tilewright;

import java.util.function.LongUnaryOperator;

/** Each setter returns the options, so calls can be chained. */
public final class SessionOptions {
  private int threads;
  private byte[] device = Native.bytes("", "device");
  private byte[] cacheFolder;
  private double maxKernelMs;
  private long seed;
  private byte[] variant = Native.bytes("", "variant");

  /** For the CPU's kernels. The default, 0, is as many as the package was compiled for, up to the fast cores. */
  public SessionOptions threads(int threads) {
    this.threads = threads;
    return this;
  }

  /** An OpenCL device, by index or by a part of its name. */
  public SessionOptions device(String device) {
    this.device = Native.bytes(device, "device");
    return this;
  }

  /** Where built programs and the verdicts of self-tests are kept. On Android, give the app's code cache. */
  public SessionOptions cacheFolder(String folder) {
    cacheFolder = Native.bytes(folder, "folder");
    return this;
  }

  /** Launches that would take longer are split, so that the screen stays alive. */
  public SessionOptions maxKernelMs(double milliseconds) {
    if (!(milliseconds >= 0)) {
      throw new IllegalArgumentException("expected 0 or more milliseconds, got " + milliseconds);
    }
    maxKernelMs = milliseconds;
    return this;
  }

  /** For the random operators. */
  public SessionOptions seed(long seed) {
    this.seed = seed;
    return this;
  }

  /** The only variant to try. The default is the best that this device can run. */
  public SessionOptions variant(String variant) {
    this.variant = Native.bytes(variant, "variant");
    return this;
  }

  /** Calls the function with a tw_session_options, which lives until it returns. */
  long with(LongUnaryOperator function) {
    long options = Native.createOptions(threads, device, cacheFolder, maxKernelMs, seed, variant);
    try {
      return function.applyAsLong(options);
    } finally {
      Native.freeOptions(options);
    }
  }
}

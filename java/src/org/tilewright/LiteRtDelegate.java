package org.tilewright;

import java.util.Objects;
import org.tensorflow.lite.Delegate;

/**
 * Runs a LiteRT interpreter's model through the package that was compiled from it. If the package is another
 * model's or cannot run here, LiteRT runs the model itself. Close it after its interpreters.
 */
public final class LiteRtDelegate implements Delegate, AutoCloseable {
  private long handle;

  public LiteRtDelegate(String packagePath) {
    this(packagePath, new SessionOptions());
  }

  public LiteRtDelegate(String packagePath, SessionOptions options) {
    byte[] path = Native.bytes(packagePath, "packagePath");
    handle = Objects.requireNonNull(options, "options").with(own -> Native.createDelegate(path, own));
    if (handle == 0) {
      throw new DeviceException(Native.text(Native.lastError()));
    }
  }

  /** Whether it runs the model of the last interpreter that got it. */
  public synchronized boolean isUsed() {
    return Native.delegateIsUsed(getNativeHandle());
  }

  /** Which variant runs that model, or why none does. */
  public synchronized String getReason() {
    return Native.text(Native.delegateReason(getNativeHandle()));
  }

  @Override
  public synchronized long getNativeHandle() {
    if (handle == 0) {
      throw new IllegalStateException("the delegate is closed");
    }
    return handle;
  }

  @Override
  public synchronized void close() {
    Native.freeDelegate(handle);
    handle = 0;
  }
}

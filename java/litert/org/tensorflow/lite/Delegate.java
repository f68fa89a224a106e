package org.tensorflow.lite;

/** Stands in for LiteRT's interface while the jar is built. It is not in the jar: the app has the real one. */
public interface Delegate {
  long getNativeHandle();
}

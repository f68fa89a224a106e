package org.tilewright;

import java.nio.ByteBuffer;

/** A copy of one output of one run. */
public final class Tensor {
  private final DataType type;
  private final long[] shape;
  private final ByteBuffer data;

  Tensor(DataType type, long[] shape, ByteBuffer data) {
    this.type = type;
    this.shape = shape;
    this.data = data;
  }

  public DataType getType() {
    return type;
  }

  public long[] getShape() {
    return shape.clone();
  }

  /** The elements, row by row and in the native byte order. */
  public ByteBuffer getData() {
    return data;
  }
}

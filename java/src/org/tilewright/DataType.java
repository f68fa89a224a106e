package org.tilewright;

/** The type of a tensor's elements, in the order of the C API's tw_dtype. */
public enum DataType {
  BOOL(1),
  INT8(1),
  UINT8(1),
  INT16(2),
  UINT16(2),
  INT32(4),
  UINT32(4),
  INT64(8),
  UINT64(8),
  FLOAT16(2),
  FLOAT32(4),
  FLOAT64(8);

  private final int bytes;

  DataType(int bytes) {
    this.bytes = bytes;
  }

  /** The size of one element. */
  public int getBytes() {
    return bytes;
  }
}

tilewright_layer(schedules USES tilewright_ir)

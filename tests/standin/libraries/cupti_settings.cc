// The calls of CUPTI that change nothing here.

#include "gpu.h"

ET_SUCCEEDS(cuptiActivityEnableCudaEventDeviceTimestamps)
ET_SUCCEEDS(cuptiActivityEnableDriverApi)
ET_SUCCEEDS(cuptiActivityEnableRuntimeApi)
ET_SUCCEEDS(cuptiActivityGetNumDroppedRecords)
ET_SUCCEEDS(cuptiActivityPopExternalCorrelationId)
ET_SUCCEEDS(cuptiActivityPushExternalCorrelationId)
ET_SUCCEEDS(cuptiActivitySetAttribute)
ET_SUCCEEDS(cuptiEnableCallback)
ET_SUCCEEDS(cuptiEnableDomain)
ET_SUCCEEDS(cuptiFinalize)
ET_SUCCEEDS(cuptiSubscribe)
ET_SUCCEEDS(cuptiUnsubscribe)

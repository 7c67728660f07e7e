// Where each field of the IBS registers is, and when it is valid.
#pragma once

#include "ibs/ibs_sample.h"

namespace prof::ibs {

using enum IbsRegister;
using enum IbsCondition;
using Form = IbsField::Form;

// These decide something; the rest are only shown.
inline constexpr IbsField kOpValid{"Val", OpControl, 18};
inline constexpr IbsField kMispredicted{"OpBrnMisp", OpData, 36, 1, Branch};
inline constexpr IbsField kBranchRetired{"BrnRet", OpData, 37};
inline constexpr IbsField kRipInvalid{"RipInvalid", OpData, 38};
inline constexpr IbsField kRemoteNode{"RmtNode", OpData2, 4};
inline constexpr IbsField kDataSource{"DataSrc", OpData2, 0, 3, HasSource, Form::Source};
inline constexpr IbsField kLoad{"LdOp", OpData3, 0};
inline constexpr IbsField kStore{"StOp", OpData3, 1};
inline constexpr IbsField kDataL1TlbMiss{"DcL1TlbMiss", OpData3, 2};
inline constexpr IbsField kDataL2TlbMiss{"DcL2TlbMiss", OpData3, 3};
inline constexpr IbsField kDataCacheMiss{"DcMiss", OpData3, 7};
inline constexpr IbsField kUncached{"DcUcMemAcc", OpData3, 14};
inline constexpr IbsField kJoinedEarlierMiss{"DcMissNoMabAlloc", OpData3, 16};
inline constexpr IbsField kDataAddressValid{"DcLinAddrValid", OpData3, 17};
inline constexpr IbsField kDataPhysicalValid{"DcPhyAddrValid", OpData3, 18};
inline constexpr IbsField kDataL2Miss{"L2Miss", OpData3, 20, 1, NotErratum1293};
inline constexpr IbsField kPrefetch{"SwPf", OpData3, 21};
inline constexpr IbsField kWidthBytes{"OpMemWidth", OpData3, 22, 4, HasWidth, Form::Width};
inline constexpr IbsField kMissLatency{"DcMissLat", OpData3, 32, 16};
inline constexpr IbsField kFetchLatency{"Lat", FetchControl, 32, 16};
inline constexpr IbsField kFetchValid{"Val", FetchControl, 49};
inline constexpr IbsField kFetchCompleted{"Comp", FetchControl, 50};
inline constexpr IbsField kFetchCacheMiss{"IcMiss", FetchControl, 51, 1, NotErratum1238};
inline constexpr IbsField kFetchPhysicalValid{"PhyAddrValid", FetchControl, 52};
inline constexpr IbsField kFetchL1TlbMiss{"L1TlbMiss", FetchControl, 55};
inline constexpr IbsField kFetchL2TlbMiss{"L2TlbMiss", FetchControl, 56};

inline constexpr IbsField kAllFields[] = {
    {"MaxCnt", OpControl, 0, 16, Always, Form::OpPeriod},
    {"L3MissOnly", OpControl, 16, 1, Zen4},
    {"En", OpControl, 17},
    kOpValid,
    {"CntCtl", OpControl, 19},
    {"CurCnt", OpControl, 32, 27},

    {"CompToRetCtr", OpData, 0, 16},
    {"TagToRetCtr", OpData, 16, 16},
    {"OpReturn", OpData, 34, 1, Branch},
    {"OpBrnTaken", OpData, 35, 1, Branch},
    kMispredicted,
    kBranchRetired,
    kRipInvalid,
    {"BrnFuse", OpData, 39},
    {"Microcode", OpData, 40},

    {"CacheHitSt", OpData2, 5, 1, FromCache},
    kRemoteNode,
    kDataSource,

    kLoad,
    kStore,
    kDataL1TlbMiss,
    kDataL2TlbMiss,
    {"DcL1TlbHit2M", OpData3, 4},
    {"DcL1TlbHit1G", OpData3, 5},
    {"DcL2TlbHit2M", OpData3, 6},
    kDataCacheMiss,
    {"DcMisAcc", OpData3, 8},
    {"DcWcMemAcc", OpData3, 13},
    kUncached,
    {"DcLockedOp", OpData3, 15},
    kJoinedEarlierMiss,
    kDataAddressValid,
    kDataPhysicalValid,
    {"DcL2TlbHit1G", OpData3, 19},
    kDataL2Miss,
    kPrefetch,
    kWidthBytes,
    {"OpDcMissOpenMemReqs", OpData3, 26, 6, NotErratum1293},
    kMissLatency,
    {"TlbRefillLat", OpData3, 48, 16},

    {"MaxCnt", FetchControl, 0, 16, Always, Form::Sixteens},
    {"Cnt", FetchControl, 16, 16, Always, Form::Sixteens},
    kFetchLatency,
    {"En", FetchControl, 48},
    kFetchValid,
    kFetchCompleted,
    kFetchCacheMiss,
    kFetchPhysicalValid,
    {"L1TlbPgSz", FetchControl, 53, 2, FetchPhysicalValid, Form::PageKiB},
    kFetchL1TlbMiss,
    kFetchL2TlbMiss,
    {"RandEn", FetchControl, 57},
    {"L2Miss", FetchControl, 58, 1, FetchCompleted},
    {"L3MissOnly", FetchControl, 59, 1, Zen4},
    {"FetchOcMiss", FetchControl, 60, 1, Zen4},
    {"FetchL3Miss", FetchControl, 61, 1, Zen4},

    {"IbsItlbRefillLat", FetchExtended, 0, 16},
};

}  // namespace prof::ibs

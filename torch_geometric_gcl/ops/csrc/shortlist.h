// The best k of some scores that come in any order.
#pragma once

#include <functional>

#include "simd.h"

namespace gcl {

// A heap whose root is the worst entry. An entry is one integer that sorts as a list does: by its
// score, and then by its place in the order of a tie.
class Shortlist {
 public:
  explicit Shortlist(i64 k) : heap_(k + 1) { clear(); }

  void clear() {
    std::fill(heap_.begin(), heap_.end(), entry(-kInf, 0));
    heap_.back() = ~uint64_t(0);  // No entry sinks to this child, so each parent has two.
  }

  // No lower score can enter.
  float threshold() const { return score_of(heap_[0]); }

  // Returns whether the score has entered. It must be a number.
  bool offer(float score, u32 place) {
    const uint64_t offered = entry(score, place);
    if (offered <= heap_[0]) return false;
    const size_t size = heap_.size() - 1;
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
      child += heap_[child + 1] < heap_[child];
      if (heap_[child] > offered) break;
      heap_[at] = heap_[child];
    }
    heap_[at] = offered;
    return true;
  }

  void absorb(const Shortlist& other) {
    for (size_t n = 0; n + 1 < heap_.size(); ++n) offer(score_of(other.heap_[n]), ~u32(other.heap_[n]));
  }

  // Writes the scores and the places, best first. A short list ends in the place -1.
  void finish(float* score, i64* place) {
    std::sort(heap_.begin(), heap_.end() - 1, std::greater<>());
    for (size_t n = 0; n + 1 < heap_.size(); ++n) {
      score[n] = score_of(heap_[n]);
      place[n] = score[n] == -kInf ? -1 : i64(~u32(heap_[n]));
    }
  }

 private:
  static constexpr u32 kSign = 0x80000000u;

  static uint64_t entry(float score, u32 place) {
    score += 0.f;  // The two zeros tie.
    u32 bits;
    std::memcpy(&bits, &score, sizeof bits);
    return uint64_t(bits & kSign ? ~bits : bits | kSign) << 32 | ~place;
  }

  static float score_of(uint64_t entry) {
    const u32 high = entry >> 32, bits = high & kSign ? high ^ kSign : ~high;
    float score;
    std::memcpy(&score, &bits, sizeof score);
    return score;
  }

  std::vector<uint64_t> heap_;
};

}  // namespace gcl

// The small dense products of scoring and of a blend's network. BLAS would start threads of its
// own for them.
#include "matmul.h"
#include "simd.h"

using namespace gcl;

// out = a @ b, where b and out have `width` columns, a multiple of 16.
GCL_EXPORT i64 gcl_matmul(const float* a, i64 rows, i64 depth, const float* b, i64 width,
                          float* out) {
  multiply({a, depth, 1, b, out, rows, depth, width, false, {out, out}});
  return 0;
}

// Writes the dot product of each query with its `count` keys of `wanted`.
GCL_EXPORT i64 gcl_dots(const float* query, i64 num_queries, const float* key, i64 width,
                        const i32* wanted, i64 count, float* out) {
  const i64 last = num_queries * count - 1;
  for (i64 q = 0, at = 0; q < num_queries; ++q) {
    for (i64 n = 0; n < count; ++n, ++at) {
      prefetch(key + wanted[std::min(at + 8, last)] * width, width);
      out[at] = dot(query + q * width, key + wanted[at] * width, width);
    }
  }
  return 0;
}

// See `forward` in `scoring/network.py`. The hidden layer of a panel of candidates stays in the
// L1 cache.
GCL_EXPORT i64 gcl_network(const float* features, i64 num_users, i64 depth, i64 count,
                           const float* shares, const float* shift, const float* hidden,
                           const float* output, i64 units, float* out) try {
  const Aligned panel(depth * kPanel), layer(units * kPanel);
  for (i64 user = 0; user < num_users; ++user) {
    for (i64 first = 0; first < count; first += kPanel) {
      const i64 size = std::min(kPanel, count - first), width = ceil_div(size, kLanes) * kLanes;
      for (i64 f = 0; f < depth; ++f) {
        store(panel + (f + 1) * width - kLanes, Vec{});
        std::copy_n(features + (user * depth + f) * count + first, size, panel + f * width);
      }
      multiply({hidden, 1, units, panel, layer, units, depth, width, false, {layer, layer}});
      float scores[kPanel];
      for (i64 at = 0; at < width; at += kLanes) {
        Vec linear{}, rest{};
        for (i64 f = 0; f < depth; ++f) linear += shares[user * depth + f] * load(panel + f * width + at);
        for (i64 h = 0; h < units; ++h) {
          rest += output[h] * vmax(load(layer + h * width + at) + shift[user * units + h], Vec{});
        }
        store(scores + at, linear + rest);
      }
      std::copy_n(scores, size, out + user * count + first);
    }
  }
  return 0;
}
GCL_CATCH

// See `network_loss` in `backends/reference.py`. `units` is a multiple of 16. Each user's
// candidates are read once, and their hidden layer stays in the cache until its gradient is done.
GCL_EXPORT i64 gcl_network_loss(const float* features, const bool* is_candidate, const float* wanted,
                                i64 depth, i64 count, const i64* users, i64 num_users,
                                const float* noise, const float* shares, const float* shift,
                                const float* hidden, const float* output, i64 units, float* loss,
                                float* shares_grad, float* shift_grad, float* hidden_grad,
                                float* output_grad) try {
  const i64 most = ceil_div(count, kLanes) * kLanes;
  const Aligned x(depth * most), layer(most * units), slope(most);
  for (i64 b = 0; b < num_users; ++b, shares += depth, shift += units, shift_grad += units) {
    const i64 first = users[b] * count;
    i64 size = count;
    while (size > 0 && !is_candidate[first + size - 1]) --size;
    const i64 width = ceil_div(size, kLanes) * kLanes;
    std::fill_n(slope + 0, width, 0.f);
    for (i64 f = 0; f < depth; ++f) {
      const float *from = features + first * depth + f * count, *more = noise + f * count;
      float* __restrict to = x + f * width;
      for (i64 k = 0; k < size; ++k) to[k] = from[k] + more[k];
      std::fill(to + size, to + width, 0.f);
      for (i64 k = 0; k < width; k += kLanes) store(slope + k, load(slope + k) + shares[f] * load(to + k));
    }
    if (b + 1 < num_users) prefetch(features + users[b + 1] * count * depth, 4 * count);
    multiply({x, 1, width, hidden, layer, size, depth, units, false, {layer, layer}});

    float peak = -kInf, total = 0;  // `slope` holds the scores first, and then their gradients.
    for (i64 k = 0; k < size; ++k) {
      Vec rest{};
      for (i64 h = 0; h < units; h += kLanes) {
        const Vec active = vmax(load(layer + k * units + h) + load(shift + h), Vec{});
        store(layer + k * units + h, active);
        rest += active * load(output + h);
      }
      slope[k] = is_candidate[first + k] ? slope[k] + sum(rest) : -1e4f;
      peak = std::max(peak, slope[k]);
    }
    std::fill(slope + size, slope + width, -1e4f);
    loss[b] = peak - dot(slope, wanted + first, size);
    for (i64 k = 0; k < width; k += kLanes) {
      store(slope + k, vexp(load(slope + k) - peak));
      total += sum(load(slope + k));
    }
    loss[b] += std::log(total);
    for (i64 k = 0; k < size; ++k) slope[k] = (slope[k] / total - wanted[first + k]) / num_users;

    for (i64 f = 0; f < depth; ++f) shares_grad[b * depth + f] = dot(slope, x + f * width, width);
    for (i64 h = 0; h < units; h += kLanes) {
      Vec by_shift{}, by_output{};
      for (i64 k = 0; k < size; ++k) {
        const Vec active = load(layer + k * units + h);
        const Vec grad = active > 0 ? slope[k] * load(output + h) : Vec{};
        store(layer + k * units + h, grad);
        by_shift += grad, by_output += slope[k] * active;
      }
      store(shift_grad + h, by_shift);
      store(output_grad + h, load(output_grad + h) + by_output);
    }
    multiply({x, width, 1, layer, hidden_grad, depth, size, units, true, {layer, layer}});
  }
  return 0;
}
GCL_CATCH

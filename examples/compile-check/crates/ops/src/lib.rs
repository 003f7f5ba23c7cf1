//! What every backend must compute.

pub fn leaky_relu(value: f32) -> f32 {
    value.max(value / 8.0)
}

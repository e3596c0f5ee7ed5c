//! Draws the Mandelbrot set with the benchmark kernel: `cargo run --release --example mandelbrot
//! [OUT.png]`.

use std::f32::consts::TAU;
use std::fs::File;
use wavejit::{Device, Grid};

const WIDTH: u32 = 1200;
const HEIGHT: u32 = 900;
const LIMIT: u32 = 500;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os()
        .nth(1)
        .unwrap_or("mandelbrot.png".into());

    let device = Device::new()?;
    let module = device.load_bytes(
        "mandelbrot.sfir",
        include_str!("../benches/kernels/mandelbrot.sfir"),
    )?;
    let counts = device.zeros::<u32>((WIDTH * HEIGHT) as usize)?;
    let step = 3.2 / WIDTH as f32;
    let (left, top) = (-2.25f32, -step * HEIGHT as f32 / 2.0);
    module.only_kernel()?.launch(
        Grid::new([WIDTH, HEIGHT], [32, 8]),
        (&counts, left, top, step, LIMIT),
    )?;

    let pixels: Vec<u8> = counts.read()?.into_iter().flat_map(colour).collect();
    let mut encoder = png::Encoder::new(File::create(&path)?, WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    println!("wrote {}", path.display());
    Ok(())
}

/// Black inside the set; outside, from deep blue through white to orange as a point takes longer to
/// escape.
fn colour(count: u32) -> [u8; 3] {
    if count == LIMIT {
        return [0; 3];
    }
    let depth = (count as f32).ln() / (LIMIT as f32).ln();

    // Each channel is a cosine of the depth. Blue runs ahead of green, and green of red.
    [0.0, 0.08, 0.2].map(|lead| {
        let turns = 0.85 * depth * depth.sqrt() + lead * depth.sqrt();
        let brightness = (1.0 - (TAU * turns).cos()) / 2.0;
        (255.0 * brightness) as u8
    })
}

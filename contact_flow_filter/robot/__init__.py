"""The arm, from its URDF: kinematics, dynamics and the surface that can be touched."""

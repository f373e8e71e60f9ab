# A key that an entry leaves out has the constructor's default.

default:
  policy: MlpPolicy
  n_timesteps: 1_000_000

atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  n_timesteps: 10_000_000
  n_steps: 1000
  ent_coef: 0.01
  learning_rate: 0.00025
  vf_learning_rate: 0.001

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 50_000

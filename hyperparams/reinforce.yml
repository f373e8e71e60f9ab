# A key that an entry leaves out has the constructor's default.

default:
  policy: MlpPolicy
  n_timesteps: 1_000_000

# A starting point: it trains, and has not been tuned.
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

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 100_000

InvertedPendulum-v5:
  policy: MlpPolicy
  n_timesteps: 100_000
  ent_coef: 0.002
  vf_learning_rate: 0.013
  n_critic_updates: 8
  policy_kwargs: "dict(log_std_init=-1.1)"

InvertedDoublePendulum-v5:
  policy: MlpPolicy
  n_timesteps: 150_000
  n_steps: 500
  gamma: 0.98
  learning_rate: lin_0.003
  policy_kwargs: "dict(log_std_init=-1)"

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_steps: 1000
  max_episode_steps: 400  # an untrained lander hovers or fidgets on the ground until step 1,000
  learning_rate: 0.003
  policy_kwargs: "dict(activation_fn=nn.ReLU)"

FrozenLake-v1: &toy_text
  policy: MlpPolicy
  n_timesteps: 200_000

FrozenLake8x8-v1:
  <<: *toy_text
  n_timesteps: 1_000_000

# The env has no time limit, and an untrained walker takes thousands of steps.
CliffWalking-v1:
  <<: *toy_text
  max_episode_steps: 200
  bootstrap_timeouts: false

Blackjack-v1:
  <<: *toy_text
  env_wrapper:
    - gymnasium.wrappers.FlattenObservation
  gamma: 1

Taxi-v4:
  <<: *toy_text
  n_timesteps: 1_000_000
  env_wrapper:
    - sb3_reinforce.MaskInObservation

CartPoleNoVel-v1:
  policy: MlpLstmPolicy
  n_timesteps: 50_000
